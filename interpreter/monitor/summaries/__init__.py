"""Library functions that keep the labels of items apart."""
