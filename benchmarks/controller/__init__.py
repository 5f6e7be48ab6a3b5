"""What the emitted C costs per step."""
