"""Small tasks with hidden tests, to find out whether folding costs a model any quality."""
