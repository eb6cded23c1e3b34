"""From one scenario file to its cases."""
