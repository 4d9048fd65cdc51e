"""One file a library: each turns that library's fitted object into a `Model`."""
