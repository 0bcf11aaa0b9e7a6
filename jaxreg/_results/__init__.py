"""The results of `fit`, `path` and `cross_validate`, and their file format."""
