"""The loop, and what it does between requests.

Other packages use only its three faces: `agent` for front ends, `extension` for extensions and `playback` for
benchmarks. With those go `options`, `events`, `views`, `questions`, `bill` and `system`. import-linter holds that.
"""
