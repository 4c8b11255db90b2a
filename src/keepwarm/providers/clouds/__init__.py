"""Routes to the models that a cloud serves. Each imports its cloud's library only if there is no key."""
