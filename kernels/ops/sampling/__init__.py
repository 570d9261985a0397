"""These operators draw samples."""
