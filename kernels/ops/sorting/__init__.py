"""These operators sort or pick elements, so the data decides the length of their outputs."""
