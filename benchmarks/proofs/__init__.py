"""What `certify` proves, on published plants and on the bundled models."""
