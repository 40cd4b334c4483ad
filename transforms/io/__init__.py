"""Storage, readers and writers: the plain functions under the transforms."""
