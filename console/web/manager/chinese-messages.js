// The clauses of the manager's messages, in Chinese. `common/messages.js` says how they are matched.

export const chineseMessages = {
  // Records
  "there is no {id}": "{id} 不存在",
  "there is no version {n} of {id}": "{id} 没有版本 {n}",
  "create it first": "请先创建它",
  "{id} exists already": "{id} 已存在",
  "choose another name, or edit that one": "请换一个名称，或直接编辑它",
  "{id} has been changed meanwhile, and is now at {n}": "{id} 在此期间已被修改，当前版本为 {n}",
  "look at that version, and then try again": "请先查看该版本，然后重试",
  "{child} belongs to {id}": "{child} 属于 {id}",
  "move or delete it first": "请先将它移走或删除",
  "a name has 1 to 200 bytes, with no slash, comma, leading dot or space around it":
    "名称为 1 到 200 字节，不能包含斜杠或逗号，不能以点开头，首尾不能有空格",
  "there are {n} already": "已有 {n} 个，达到上限",
  "delete some": "请删除一些",
  "nodes read an empty text as none": "节点会把空白配置当作没有配置",
  "write at least a comment": "请至少写一行注释",
  "the address is no IP address or host name": "地址不是有效的 IP 地址或主机名",
  "write the one that the node registers under": "请填写节点注册时使用的地址",
  "{other} has this ip and admin port": "{other} 已使用该地址和管理端口",
  "the manager has failed": "管理端出错",
  "check its disk, and restart it": "请检查磁盘，然后重启管理端",

  // Texts
  "these stars stand for no stored password": "这些星号没有对应的已保存密码",
  "write the value out": "请填写实际的值",
  "this looks like the stars that hide a password, but is not the same": "这看起来像隐藏密码的星号，但并不一致",
  "write ******** to keep the stored one, or replace all of it": "要保留原密码请写 ********，否则请整体替换",
  "this is not set, so the node must have it": "此项未设置，需由节点提供",
  "otherwise set it here": "否则请在此设置",
  "{id} sets this too and wins": "{id} 也设置了此项，并以它为准",
  "remove one": "请删除其中一个",
  "a node fills in this placeholder, so the value is checked only there": "该占位符由节点填充，其值只能在节点上检查",

  // Clusters and moves
  "its nodes have no place to meet, so each would run every instance and deliver every change":
    "集群没有配置协调服务，每个节点都会运行所有实例，造成重复投递",
  "set canal.cluster.url or canal.zkServers in the cluster's text": "请在集群配置中设置 canal.cluster.url 或 canal.zkServers",
  "cursors would stay on one node of the cluster, so a failover would skip changes": "位点只会保存在集群的单个节点上，故障切换时会漏掉变更",
  "set canal.instance.global.spring.xml to classpath:spring/default-instance.xml, and remove canal.instance.storage":
    "请将 canal.instance.global.spring.xml 设为 classpath:spring/default-instance.xml，并删除 canal.instance.storage",
  "its nodes meet at a loopback address, which is another place on each machine": "协调服务使用了回环地址，它在每台机器上指向不同的位置",
  "unless that leads all of them to the same ZooKeeper or database, write an address that does":
    "除非所有节点都能经由它连到同一个 ZooKeeper 或数据库，否则请改用共同的地址",
  "if another server is at the new address, it lacks the cursors in this node's files, and would skip changes":
    "如果新地址上是另一台服务器，它没有本节点文件中的位点，会跳过变更",
  "copy the instances' folders there first": "请先将各实例的目录复制过去",
  "an instance of this name was deleted, and its cursors are still where it ran": "曾删除过同名实例，其位点仍留在原来运行的位置",
  "in any other place this one begins anew, and skips what that had not delivered": "在其他位置，本实例会重新开始，并跳过原实例尚未投递的变更",
  "the same goes for {names}": "{names} 也是如此",
  "scanning is off, so nodes do not ask for their instances": "扫描已关闭，节点不会获取分配给它的实例",
  "set canal.auto.scan to true, unless the nodes' own files do": "请将 canal.auto.scan 设为 true（节点本地文件已设置的除外）",
  "{id} would leave its cursors behind in {place} of {holder}, and skip the changes that are not delivered yet":
    "{id} 的位点会遗留在 {holder} 的{place}中，尚未投递的变更将被跳过",
  "the memory": "内存",
  "a folder": "目录",
  "the shared storage": "共享存储",
  "{way}, and then force this change": "{way}，再强制执行此修改",
  "let its consumers catch up": "请先等消费方追上进度",
  "disable it, copy its folder to the new place": "请先停用它，将其目录复制到新位置",
  "disable it, carry them over with `canal state move`": "请先停用它，用 `canal state move` 迁移位点",

  // Nodes
  "nothing listens there": "该端口没有监听",
  "it does not answer in time": "响应超时",
  "it has hung up": "对方断开了连接",
  "this is not an admin port": "这不是管理端口",
  "auth failed for user:{name}": "用户 {name} 登录失败",
  "check that it runs, with its admin port open and the manager's login": "请确认节点正在运行、已开放管理端口，且登录信息与管理端一致",
  "it cannot be told to poll, and takes changes up at its next poll": "该节点不支持立即刷新，将在下次轮询时应用修改",
  "{id} has not carried out `{action}`": "{id} 未能执行 `{action}`",
  "see its status and its log": "请查看其状态和日志",
  "{id} does not run {name}": "{id} 没有运行 {name}",
  "release it where it runs": "请在运行它的节点上释放",
  "no other node stands by for {name}, so it stays on {id}": "{name} 没有备用节点，仍在 {id} 上运行",
  "start another node of the cluster": "请启动集群中的另一个节点",
  "{name} was released, but no other node has taken over": "{name} 已释放，但没有其他节点接管",
  "see their logs": "请查看各节点的日志",
  "scanning is off, so the manager is not asked for instances": "扫描已关闭，节点不会向管理端获取实例",
  "set canal.auto.scan to true": "请将 canal.auto.scan 设为 true",
  "it waits until the server's new text is in force": "正在等待节点的新配置生效",
  "mend that, or restart the server": "请修正该配置，或重启节点进程",
};
