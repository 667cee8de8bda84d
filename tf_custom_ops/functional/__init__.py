"""Op functions in Keras's functional models, and in `.keras` files.

A call with a symbolic tensor becomes an `OpCall` layer. Start reading at `layer.py`.
"""
