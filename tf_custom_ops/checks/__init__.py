"""`tfops.check`: looking for bugs in an op, from one sample call.

Imports point down this list:

    api             reads the arguments, and raises or returns the report
    caller/         starts workers, and turns a worker's crash or hang into a finding
    tasks           the functions that a worker is started with
    suite/          the checks, one module each; a new check goes here
    differences/    finite differences, for the gradient and reference checks
    mutations/      faulty variants of a call, for the bad input and sanitizers checks
    worker/         the session that a check is given, its recorded op calls, and fresh starts
    messages        what the caller and a worker send each other
    report          the results that the user sees
"""
