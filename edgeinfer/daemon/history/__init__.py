"""What happened at a site: events and visits with their pictures, and each place's states."""

from edgeinfer.daemon.history.recorder import History as History
