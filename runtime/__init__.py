"""Ways to run IR: a reference interpreter, native code for the CPU, and CUDA kernels.

Each turns a `Function` into a callable that takes one Python number or array per argument, and returns a list with one
number or array per result. A returned array that is memory of an argument is a view of that argument.
"""
