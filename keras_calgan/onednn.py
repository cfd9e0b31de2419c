"""Turns on TensorFlow's fast convolutions, which it leaves off on older x86 CPUs.

TensorFlow reads this setting once, as it is imported, so this module comes before all others.
"""

import os
import platform

SETTING = "TF_ENABLE_ONEDNN_OPTS"

if platform.machine().lower() in ("x86_64", "amd64"):
    os.environ.setdefault(SETTING, "1")
