"""The proxy: the one way out of a sandbox whose gate has `connect`.

The sandbox has no route and no DNS. It has only some listening sockets, which the kernel makes and hands out.
`kernel/connect.py` starts this program outside the sandbox, once for each such run, and it serves them::

    gate -> localhost:5432, or a socket's path -> server.py ------------> dial.py -> that service on the host
    gate -> the port that HTTP_PROXY names -----> server.py -> http.py -> dial.py -> a listed name or address

    messages.py   what the session and this program tell each other
    server.py     accept, up to a bound, and stop with the run
    http.py       read a CONNECT or a plain HTTP request, and answer 403 unless it is allowed
    dial.py       resolve once, check the addresses, and dial one that passed
    upstream.py   the operator's own proxy, if there is one
    relay.py      copy bytes both ways

What is allowed is decided in `policy/network.py` and `policy/network_addresses.py`. It is a process of its own so
that a gate's connections use up none of gaterunner's descriptors or time, and so that all of them end when it does.
"""
