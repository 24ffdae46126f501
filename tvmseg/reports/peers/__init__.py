"""Other engines, set up as an expert would, to race against a bundle."""

from tvmseg.reports.peers.lineup import build_peers
from tvmseg.reports.peers.peer import Absent, Engine, Peer

__all__ = ["Absent", "Engine", "Peer", "build_peers"]
