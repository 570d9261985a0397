"""These operators factor matrices."""
