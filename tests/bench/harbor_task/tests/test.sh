#!/bin/bash
if [ "$(cat /app/greeting.txt)" = "it's \$HOME" ]; then echo 1; else echo 0; fi >/logs/verifier/reward.txt
