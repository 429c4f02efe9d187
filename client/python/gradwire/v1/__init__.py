"""The messages of the `gradwire.v1` protocol, generated from proto/ when the package is built."""
