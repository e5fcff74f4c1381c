_covey() {
  mapfile -t COMPREPLY < <(covey --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2> /dev/null)
}
complete -o default -F _covey covey
