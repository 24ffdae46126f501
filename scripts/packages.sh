# Sourced by the other scripts.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# install_unless FILE PACKAGE...: installs the system's packages if FILE, or that command, is missing.
install_unless() {
  if [ -e "$1" ] || command -v "$1" >/dev/null; then return; fi
  if ! command -v apt-get >/dev/null; then
    echo "error: $1 is missing; install your system's package for ${*:2}" >&2
    exit 1
  fi
  [ -n "${has_updated:-}" ] || as_root apt-get update -qq
  has_updated=yes
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${@:2}"
}
