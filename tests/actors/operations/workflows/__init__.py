"""A package, so that its fleet is taken down after it."""
