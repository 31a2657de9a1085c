"""What the recorder knows about native functions. A handler gets the function, and then the call's arguments."""

from tinyad.recorder.library import (  # noqa: F401
    arrays,
    containers,
    numbers,
    outside,
    pickles,
    polling,
    pools,
    products,
    reductions,
    threads,
)
