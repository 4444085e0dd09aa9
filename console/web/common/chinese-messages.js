// The clauses of the server's messages, in Chinese. `messages.js` says how they are matched.

export const chineseMessages = {
  "this needs the admin user and password": "需要管理员用户名和密码",
};
