"""A study: its settings, its steps, and which of them are stale.

Read in this order:

- `study` has the public calls, and `steps` lists the steps and their files.
- `runner` does the steps that `staleness` finds stale, and `results` publishes what they write.
- `sample`, `fit`, `map`, `estimate` and `report` are the steps. They get the `settings`, and all
  that those point to, through `inputs`.
- `export`, `update`, `schedule`, `show` and `plan` build on the results. Other modules each serve
  one of the above.
"""
