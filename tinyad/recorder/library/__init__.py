"""What the recorder knows about native functions. A handler gets the function, and then the call's arguments."""

from tinyad.recorder.library import arrays, containers, numbers, outside, products, reductions, threads  # noqa: F401
