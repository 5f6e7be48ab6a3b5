"""Random plants, and a judge of their controllers that shares no analysis with vglgen."""
