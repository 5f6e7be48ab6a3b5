"""The experiments of Fairbank (2014), rerun through vglgen's own update rules."""
