# Settings of the datum agent. Every key is optional, and the defaults are shown.
# After an edit: `datum config check`, then `systemctl reload datum`.

# What {{ host }} stands for. The default is the machine's name, but a fleet needs it set.
#host: web1

#source:
#  # The manifests to enforce: a directory, a bundle to keep up to date, or a Git repository.
#  # With none of them, the installed bundle if there is one.
#  path: /etc/datum/manifests
#  package: site
#  url: git@git.example.com:ops/fleet.git
#  branch: main
#  # An ssh identity, or a file that holds an https token.
#  credential: /etc/datum/deploy-key
#  fetchTimeout: 5m
#  maxRepositorySize: 1GiB
#  maxSourceSize: 1GiB

#trust:
#  # What a Git revision needs: signed-commit, signed-tag or none.
#  require: signed-commit
#  signers: /etc/datum/allowed-signers
#  # OpenPGP public keys, from `gpg --export`. There is no keyring by default.
#  keyring: /etc/datum/keyring.gpg
#  tagPattern: release-*
#  requireDescendant: true
#  # Refuse every path through a directory that others can write.
#  strictPaths: false
#  commands: true

#reconciliation:
#  # `observe` reports drift and changes nothing.
#  mode: enforce
#  # Time between full passes, and over how much of it hosts are spread.
#  interval: 30m
#  splay: 30m
#  # No action begins later than `timeout` into a pass; one program gets `actionTimeout`.
#  timeout: 15m
#  actionTimeout: 5m
#  # Repair drift as it happens, and not only at each interval.
#  watch: true

#maintenance:
#  # When resources with `during: maintenance` may change, such as ["Sun 02:00-04:00"].
#  windows: []
#  # The default is the host's own time zone.
#  timezone: Europe/Berlin
#  # Who makes an owed reboot: never, manual, maintenance or automatic.
#  reboot: never
#  # Lets only `slots` hosts of a group reboot at once. There is no lock by default.
#  lock: {etcd: ["https://etcd.example.com:2379"], group: web, slots: 1}

#secrets:
#  provider: file
#  path: /etc/datum/secrets

#metrics:
#  # An address, or `none`.
#  listen: 127.0.0.1:10056
#  # Also write them to a file. There is none by default.
#  textfile: /var/lib/prometheus/node-exporter/datum.prom
#  # What they say about single resources: none, problems or inventory.
#  detail: problems

#state: /var/lib/datum
