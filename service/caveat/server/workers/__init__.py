"""One service in several processes, on Linux.

`parent` watches the folders and the children, and is in no request's way. Each `worker` is a whole HTTP server on the
shared port. `device` owns the GPU, and on a CPU gives a lone heavy request all the cores.
"""
