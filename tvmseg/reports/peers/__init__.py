"""Other engines, set up as an expert would, to race against a bundle."""

from tvmseg.reports.peers.lineup import build_peers, one_thread
from tvmseg.reports.peers.peer import Absent, Peer

__all__ = ["Absent", "Peer", "build_peers", "one_thread"]
