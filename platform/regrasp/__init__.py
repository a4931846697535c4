"""From raw robot logs to failure-recovery models that can be traced."""

from regrasp import offline as offline
