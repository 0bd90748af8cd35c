"""Everything that the command does: settings, steps, cohorts and the output folder."""
