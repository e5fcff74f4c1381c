#compdef covey
_covey() {
  local -a found
  found=(${(f)"$(covey --complete "${(@)words[2,CURRENT]}" 2> /dev/null)"})
  if ((${#found})); then compadd -a found; else _files; fi
}
# As a file on fpath, this is the function's own first call.
if [[ $funcstack[1] == _covey ]]; then _covey; else compdef _covey covey; fi
