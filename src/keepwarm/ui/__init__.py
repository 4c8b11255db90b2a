"""The terminal front end. Finished output goes to the scrollback; only the last few rows are ever redrawn."""
