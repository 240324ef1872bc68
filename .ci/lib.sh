# Shared by the checks in this folder. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
repo=$PWD

# Debian keeps nginx and PostgreSQL off a user's PATH. Call it again once they have been installed.
find_programs() {
    export PATH="$PATH:/usr/sbin$(printf ':%s' /usr/lib/postgresql/*/bin)"
}
find_programs

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# So that a check which another has called shows the time of the whole run.
export CI_BEGAN=${CI_BEGAN:-$(date +%s)}
step() {
    printf '\n== %s (%ss)\n' "$1" "$(($(date +%s) - CI_BEGAN))"
}

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

# Installs a cargo tool that this machine lacks.
cargo_tool() {
    command -v "$1" > /dev/null || cargo install --quiet --locked --debug "$1"
}

# The lines of a file that are neither empty nor comments.
rows() {
    sed -E '/^(#|$)/d' "$1"
}

# The first Rust example of a Markdown page.
first_example() {
    awk '/^```rust/ && !done { inside = 1; next } inside && /^```/ { inside = 0; done = 1 } inside' "$1"
}

# new_crate DIR DEPENDENCY...: a crate outside the workspace, with these dev-dependencies.
new_crate() {
    mkdir -p "$1/src" "$1/tests"
    : > "$1/src/lib.rs"
    printf '%s\n' '[package]' 'name = "downstream"' 'version = "0.0.0"' 'edition = "2021"' \
        '[dev-dependencies]' "${@:2}" > "$1/Cargo.toml"
}

# copy_checkout DIR: the tracked files, and the installed clients.
copy_checkout() {
    git ls-files -z | xargs -0 cp --parents --no-dereference -t "$1"
    cp -r e2e/clients "$1/e2e"
}
