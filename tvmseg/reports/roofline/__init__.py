"""How near each kernel comes to what this machine can multiply and read."""
