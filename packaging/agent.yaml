# Settings of the datum agent. Every key is optional.
# The values below are the defaults, except where a comment calls them examples.
# After you edit this file, run `datum config check` and then `systemctl reload datum`.

# The name of this host, which is the value of {{ host }} in manifests. web1 is an example.
# The default is the machine's name. In a fleet, you must set the name.
#host: web1

#source:
#  # Where the manifests come from. Set at most one of `path`, `package` and `url`.
#  # If you set none of them and a bundle is installed, the agent uses that bundle.
#  # A directory of manifests.
#  path: /etc/datum/manifests
#  # A bundle (a package of manifests) that the agent keeps up to date. This is an example.
#  package: site
#  # A Git repository. This is an example.
#  url: git@git.example.com:ops/fleet.git
#  branch: main
#  # An ssh private key, or a file that contains an https token. This is an example.
#  credential: /etc/datum/deploy-key
#  fetchTimeout: 5m
#  maxRepositorySize: 1GiB
#  maxSourceSize: 1GiB

#trust:
#  # The signature that a Git revision must have: signed-commit, signed-tag or none.
#  require: signed-commit
#  signers: /etc/datum/allowed-signers
#  # OpenPGP public keys, from `gpg --export`. This is an example. The default is no keyring.
#  keyring: /etc/datum/keyring.gpg
#  # The tags to accept with `require: signed-tag`. This is an example.
#  tagPattern: release-*
#  # Accept a revision only if it descends from the last accepted revision.
#  requireDescendant: true
#  # If true, refuse every path that goes through a directory that other users can write to.
#  strictPaths: false
#  # If false, refuse manifests that run their own programs, such as a Command.
#  commands: true

#reconciliation:
#  # `enforce` fixes drift (differences from the manifests). `observe` only reports drift.
#  mode: enforce
#  # The time between full passes. A full pass checks every resource.
#  interval: 30m
#  # Hosts spread their passes over this much of the interval. The default is the whole interval.
#  splay: 30m
#  # When a pass has run for this long, it starts no more actions.
#  timeout: 15m
#  # The time limit for each program that datum runs.
#  actionTimeout: 5m
#  # Fix drift as soon as it happens. If false, the agent fixes drift only at each interval.
#  watch: true

#maintenance:
#  # The times when resources with `during: maintenance` may change, such as ["Sun 02:00-04:00"].
#  windows: []
#  # The time zone of the windows. This is an example. The default is the host's time zone.
#  timezone: Europe/Berlin
#  # When datum reboots a host that needs a reboot: never, manual (when you run `datum reboot`),
#  # maintenance (in a window) or automatic (at once).
#  reboot: never
#  # The lock lets only `slots` hosts of a group reboot at the same time.
#  # This is an example. The default is no lock.
#  lock: {etcd: ["https://etcd.example.com:2379"], group: web, slots: 1}

#secrets:
#  provider: file
#  path: /etc/datum/secrets

#metrics:
#  # The address on which the agent serves Prometheus metrics, or `none`.
#  listen: 127.0.0.1:10056
#  # Also write the metrics to this file. This is an example. The default is no file.
#  textfile: /var/lib/prometheus/node-exporter/datum.prom
#  # How much the metrics show about individual resources: none, problems or inventory.
#  detail: problems

# The directory where datum keeps its reports, history and backups.
#state: /var/lib/datum
