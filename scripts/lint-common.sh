# Sourced by lint and format. Sets up their tools in $tools, and sorts the files named by the arguments, or else all
# of the repository's, into the arrays cpp and python, as paths from its root.

root=$(cd "$(dirname "$0")/.." && pwd -P)
"$root/scripts/setup-env" "$root/scripts/environment-lint.yml" "$root/.conda-lint"
tools=$root/.conda-lint/bin

paths=()
for path in "$@"; do
  path=$(realpath -e "$path")
  paths+=("${path#"$root"/}")
done
cd "$root"
if (($# == 0)); then paths=(src examples python tests bench scripts); fi

mapfile -t cpp < <(find "${paths[@]}" -name '*.cc' -o -name '*.h' | sort)
mapfile -t python < <(find "${paths[@]}" -name '*.py' -o -name '*.pyi' | sort)
