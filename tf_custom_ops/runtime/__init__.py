"""The registry of loaded code, with reloads, gradients and XLA. Nothing here compiles.

Start reading at `loader.load`. These words recur:

- An op's *declared name* is the one in its source. Its *registered name* is the one that TensorFlow
  knows, which has a prefix when other code already has the declared name.
- An *edit* is a new build of sources that were loaded before, with the same options. A library and
  its edits form a *family*.
- A library is *pinned* once a restored model or a wheel runs it. No edit may replace its kernels.
- A *variant* is a pinned library that came with Python gradients, and keeps them to itself.
"""
