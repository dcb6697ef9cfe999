"""The launcher: the standard-library program that confines a gate and starts it.

Processes, and what each may do::

    gaterunner     the operator's process: plans, supervises, holds the ledger
    └─ server      one for each Runner; forks monitors, so that no call waits for Python to start
       └─ monitor  one for each run; outside the gate's reach; builds the sandbox, is the broker, reaps the tree
          ├─ bwrap    on that runner only; its pid 1 holds the namespaces open and reaps orphans
          └─ gate     confines itself, checks that it is confined, says so, waits, then execs

Channels, all close-on-exec, so that a running gate holds none of them::

    control   gaterunner → server    a new monitor's channel, and the gate's output pipes
    channel   gaterunner ↔ monitor   folder →, spec →, ← "ready" or "failed", orders →, start →, ← "ended"
    link      monitor ↔ gate         ← "confined" or "failed", command →, go →, ← why the exec failed
    lifeline  server → monitors      never written; it closes when gaterunner or the server is gone

messages.py describes each message. No "confined", no run. A verdict is never read from the gate's output.

This package imports nothing else of gaterunner's: it runs under ``python -I -S``, as ``launcher``.
"""
