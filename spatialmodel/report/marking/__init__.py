"""The server's side of marking: `ledger` keeps the marks, `learning` the model, and `session` answers."""
