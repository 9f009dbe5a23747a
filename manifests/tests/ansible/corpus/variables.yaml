name: web server
path: /etc/nginx/sites.d/main.conf
empty: ""
nothing:
lines: "one\n\n  two\nthree\n"
port: 8080
ratio: 0.75
enabled: yes
disabled: false
word: "no"
release: "1.10.2"
names: [carol, Ann, bob, ann]
numbers: [3, 1, 2, 3]
db: {host: db1, pool: 5, options: {ssl: true, hosts: [a, b]}}
codes: {404: missing, 200: fine}
people:
  - {name: ann, uid: 1001, groups: [sudo, dev], team: ops}
  - {name: bob, groups: [], team: dev}
  - {name: cy, uid: 1000, groups: [dev], team: ops}
url: "http://{{ db.host }}:{{ port }}/"
same_names: "{{ names }}"
joined: "{{ names + ['dee'] }}"
is_large: "{{ port > 1024 }}"
built: "[{% for it in numbers %}{{ it }}, {% endfor %}]"
as_json: "{{ db | to_json }}"
nested: {first: "{{ url }}x", list: ["{{ name | upper }}", 2]}
lacking: "{{ missing }}"
swapped: '{{ name | regex_replace("(\w+) (\w+)", "\2 \1") }}'
block: |
  {% if enabled %}
  on
  {% endif %}
raw: !unsafe "{{ kept }}"
