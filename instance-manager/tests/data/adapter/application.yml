server:
  port: 8081
canal.conf:
  mode: tcp # 或 kafka
  retries: -1
  srcDataSources:
    defaultDS:
      url: jdbc:mysql://db:3306/shop?useUnicode=true
      username: root
      password: unused
  canalAdapters:
  - instance: a
    groups:
    - groupId: g1
      outerAdapters:
      - name: rdb
        key: mysql1
        properties:
          jdbc.url: jdbc:mysql://copy:3307/reports?useSSL=false
          jdbc.username: writer
          jdbc.password: hush
      - name: es7
        hosts: https://es1:9200,https://es2:9200
        properties:
          mode: rest
          security.auth: elastic:hush
      - name: clickhouse
        key: ch
        properties:
          jdbc.url: jdbc:clickhouse://ch:8123
