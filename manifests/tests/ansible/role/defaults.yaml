app_name: shop
app_version: "2.4.1"
app_home: /opt/{{ app_name }}
app_release: "{{ app_home }}/releases/{{ app_version }}"
app_debug: "no"
app_memory_mb: 4096
app_heap_share: 0.75
app_heap: "{{ (app_memory_mb * app_heap_share) | int }}m"
app_environment:
  LANG: C.UTF-8
  GREETING: it's "fine"
  DATA: "{{ app_home }}/data"
app_base_settings:
  server: {port: 8080, threads: 16, tls: false}
  log: {level: info, files: ["{{ app_home }}/log/main.log"]}
app_own_settings:
  server: {tls: true, ciphers: [a, b]}
app_settings: "{{ app_base_settings | combine(app_own_settings, recursive=true) }}"

proxy_sites:
  - names: [example.com, www.example.com]
    root: "{{ app_release }}/public"
    default: true
    errors: {404: /missing.html, 500: /sorry.html}
    extra: |
      location /health {
          return 200;
      }
  - names: old.example.com
    redirect: https://example.com
proxy_backends:
  - {name: app2, address: 10.0.0.2, weight: 2}
  - {name: app1, address: 10.0.0.1}
  - {name: spare, address: 10.0.0.9, backup: yes}

ssh_options:
  PermitRootLogin: no
  Port: [22, 2222]
  MaxAuthTries: 3
  Banner: ~
ssh_matches:
  - condition: Group sftp
    options: {ForceCommand: internal-sftp, X11Forwarding: false}

database_rules:
  - {type: local, database: all, user: postgres, method: peer}
  - {type: host, database: "{{ app_name }}", user: "{{ app_name }}", address: 10.0.0.0/24}

jobs:
  backup: {hour: 3, command: "{{ app_release }}/bin/backup", quiet: true}
  clean: {command: find /tmp -mtime +7 -delete, user: nobody}
