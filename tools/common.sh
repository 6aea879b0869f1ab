# Functions shared by the scripts in this directory. Source it from bash.

TRAJ_PREDICTOR_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# run_if_changed STAMP_FILE KEY COMMAND...: run COMMAND unless it last succeeded with this KEY.
run_if_changed() {
  local stamp_file=$1 key=$2
  shift 2
  [[ -f $stamp_file && $(<"$stamp_file") == "$key" ]] || { "$@" && echo "$key" >"$stamp_file"; }
}

# hash_files PATH...: print one checksum of these files, given relative to the checkout.
hash_files() {
  (cd "$TRAJ_PREDICTOR_ROOT" && cat "$@" | cksum)
}

# Print the setup script of the sourced ROS 2 distribution, or else of the newest installed one.
find_ros_setup() {
  local setup_script
  setup_script=$(compgen -G "/opt/ros/${ROS_DISTRO:-*}/setup.bash" | tail -n 1)
  [[ -n $setup_script ]] && echo "$setup_script"
}

has_stock_ros() {
  [[ -n ${ROS_DISTRO:-} ]] || find_ros_setup >/dev/null
}

# Run python3 from /, because in the checkout a pyenv shim fails unless pyenv has .python-version.
run_default_python() {
  (cd / && python3 "$@")
}

# Run uv. If it is not on PATH, install it from PyPI into .venvs/uv first.
run_uv() {
  local venv=$TRAJ_PREDICTOR_ROOT/.venvs/uv uv=uv
  if ! uv --version &>/dev/null; then
    uv=$venv/bin/uv
    if [[ ! -x $uv ]]; then
      echo "Installing uv into $venv" >&2
      run_default_python -m venv "$venv" &&
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check uv || return
    fi
  fi
  # pyenv's shims expose only the selected version, so uv also searches the installed ones.
  PATH=$PATH$(printf ':%s' "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin) "$uv" "$@"
}

# create_venv DIRECTORY PYTHON [UV OPTIONS]: uv downloads that Python if it is not installed.
create_venv() {
  run_uv venv --quiet --no-project --clear --python "$2" "${@:3}" "$1"
}

# install_requirements PIP_ARGUMENTS...: install into the active virtual environment.
install_requirements() {
  echo "Installing $*" >&2
  if has_stock_ros; then
    # uv ignores system site packages, and would shadow the distribution's SciPy or a Jetson's torch.
    python -m pip install --quiet --disable-pip-version-check "$@"
  elif has_development_python "$VIRTUAL_ENV"; then
    # A relative path, because uv splits this option's value at spaces.
    run_uv pip install --quiet --directory "$TRAJ_PREDICTOR_ROOT" \
      --constraints tools/requirements.lock "$@"
  else
    run_uv pip install --quiet "$@"
  fi
}

# has_development_python VENV: whether its interpreter is the one in .python-version.
has_development_python() {
  [[ $("$1/bin/python" --version 2>&1) == "Python $(<"$TRAJ_PREDICTOR_ROOT/.python-version")".* ]]
}

# Keep the active virtual environment, or else activate .venv, creating it if necessary.
activate_venv() {
  [[ -n ${VIRTUAL_ENV:-} ]] && return
  local venv=$TRAJ_PREDICTOR_ROOT/.venv python=run_default_python version
  if has_stock_ros; then
    # rclpy is built for one interpreter, which for a distribution in /opt/ros is the system's.
    find_ros_setup >/dev/null && python=/usr/bin/python3
    [[ -f $venv/bin/activate ]] || "$python" -m venv --system-site-packages "$venv" || return
  elif ! has_development_python "$venv"; then
    version=$(<"$TRAJ_PREDICTOR_ROOT/.python-version")
    echo "Creating $venv with Python $version" >&2
    create_venv "$venv" "$version" --seed || return
  fi
  source "$venv/bin/activate"
}

# install_package [EXTRA]: install this checkout as editable, again when its requirements change.
install_package() {
  local extras=${1:-} stamp_file=$VIRTUAL_ENV/.traj_predictor key
  has_stock_ros && extras=robot${extras:+,$extras}
  key="$TRAJ_PREDICTOR_ROOT $(hash_files setup.py package.xml tools/requirements.lock)"
  run_if_changed "$stamp_file${1:-}" "$key" \
    install_requirements --editable "$TRAJ_PREDICTOR_ROOT${extras:+[$extras]}" &&
    echo "$key" >"$stamp_file" # An extra includes the base package.
}
