"""Runs IR on a GPU: `plan` divides a function between the host and kernels, `codegen` writes the kernels in CUDA C,
and `host` follows the plan over CuPy. Only `device` imports CuPy, so the source can be had on any machine.
"""
