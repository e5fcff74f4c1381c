function __covey_complete
    set -l typed (commandline -ct)
    covey --complete (commandline -opc)[2..] "$typed" 2>/dev/null
end
complete -c covey -f -n 'count (__covey_complete) >/dev/null' -a '(__covey_complete)'
