"""From alarms to causes: each kind of fault is tried on the rows, and its harm is measured."""
