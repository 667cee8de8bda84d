"""Turns a `Recipe` into a `Built` library, through the cache. It never imports TensorFlow.

`plan` works out the commands, `pipeline` looks in the cache, and `library` compiles and links.
"""
