"""Which calls run, which are asked about, and which are refused.

policy.py gives the verdict. For a command line it hands over to commands.py, which leans on the rest:

    shell.py          splits the line into simple commands
    whereabouts.py    the folders that each of them may run in
    command_rules.py  holds it against rules such as shell(git push*)
    named.py          holds the files that it names against the rules and the guarded paths
    tracing.py        finds the other files that it touches, with reach.py, git.py, wrappers.py and scripts.py
    reached.py        holds those against the rules and the likely secrets
    findings.py       what all of these have against it
"""
