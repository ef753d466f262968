"""From audio and images to frames or vectors."""
